#!/bin/sh
# What the viewer of the demo sees: show.sh TASK_FILE
typed() {
  printf '\n$ herdr-subagents %s\n' "$*"
  sleep 1
  herdr-subagents "$@"
}

echo "Three real Pi agents review a small throwaway project."
echo "The model is scripted: every answer is canned, and no key is used."
echo "In a small window, a pane that has no room opens in another tab."
sleep 2
typed run "$1" --layout split || exit
typed result last
