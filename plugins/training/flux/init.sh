#!/bin/bash
# Runs in the view image. /opt/view is a tree of links into /opt/software, so both are handed over.
set -eu
# The first process of a container gets only the signals that it handles, and a shell handles none
# while a command runs in the foreground.
trap 'exit 143' TERM
mkdir -p /mnt/flux/view /mnt/flux/software
cp -R /opt/view/. /mnt/flux/view & wait $!
cp -R /opt/software/. /mnt/flux/software & wait $!
