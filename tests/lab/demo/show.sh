#!/bin/sh
# What the viewer of the demo sees. The arguments are those of herdr-subagents.
typed() {
  printf '\n$ %s\n' "$*"
  sleep 1
  "$@"
}

echo "Three real Pi agents change a small throwaway project, and their work is landed."
echo "The model is scripted: every answer is canned, and no key is used."
echo "In a small window, a pane that has no room opens in another tab."
sleep 2
typed herdr-subagents "$@" || exit
typed git --no-pager log --oneline -4
