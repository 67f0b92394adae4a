#!/bin/bash
# Runs in the view image. /opt/view is a tree of links into /opt/software, so both are handed over.
set -eu
mkdir -p /mnt/flux/view /mnt/flux/software
cp -R /opt/view/. /mnt/flux/view
cp -R /opt/software/. /mnt/flux/software
