# Runs in place of Git. It notes each call that makes, saves or removes a worktree, and pauses around it,
# so that a kill can come before, during or after that call. The soak sets real_git and log above this text.
case " $* " in
  *" worktree add "*) step=make ;;
  *" worktree remove "* | *" worktree prune "*) step=remove ;;
  *" add "* | *" commit "* | *" commit-tree "* | *" update-ref "*) step=save ;;
  *) exec "$real_git" "$@" ;;
esac
echo "$step $PPID $$" >>"$log"
export SOAK_GIT_CALL=$$
sleep 0.04
"$real_git" "$@"
code=$?
sleep 0.04
exit $code
