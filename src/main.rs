fn main() -> std::process::ExitCode {
    herdr_subagents::main()
}
