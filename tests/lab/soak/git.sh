# Runs in place of Git. It notes each call that changes a worktree, a ref or the target, and pauses around it,
# so that a kill can come before, during or after that call. The soak sets real_git and log above this text.

# The soak looks at the checkout while the product works, and must not lock the index to do so.
export GIT_OPTIONAL_LOCKS=0
case " $* " in
  *" worktree add "* | *" read-tree --reset -u "*" HEAD "* | *" read-tree -m -u "*) step=make ;;
  *" worktree remove "* | *" update-ref "*"-d "* | *" branch "*) step=remove ;;
  *" symbolic-ref --quiet "*) exec "$real_git" "$@" ;;
  *" commit "* | *" read-tree --reset -u "*) step=commit ;;
  *" merge "* | *" fetch "*) step=move ;;
  *" read-tree "* | *" update-index "* | *" write-tree "* | *" commit-tree "*) step=save ;;
  *" update-ref "* | *" symbolic-ref "*) step=ref ;;
  *) exec "$real_git" "$@" ;;
esac
echo "$step $PPID $$" >>"$log"
export SOAK_GIT_CALL=$$
sleep 0.02
"$real_git" "$@"
code=$?
sleep 0.01
exit $code
