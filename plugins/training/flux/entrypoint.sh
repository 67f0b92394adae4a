#!/bin/bash
# Starts this pod's Flux broker. The lead broker runs the arguments as a job on all pods.
set -eu
# The first process of a container gets only the signals that it handles, and a shell handles none
# while a command runs in the foreground. So what takes long runs in the background.
trap 'kill $(jobs -p) 2>/dev/null || true; wait; exit 143' TERM
source /etc/flux-config/job.env
view=/mnt/flux/view
state=/mnt/flux/state

cp -Rf /mnt/flux/software/. /opt/software & wait $!
# Last on each path, so that the image's own programs and libraries win.
export PATH="$PATH:$view/bin"
for packages in "$view"/lib/python3*/site-packages; do
    export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$packages"
done
export FLUX_RC_EXTRA="$view/etc/flux/rc1.d"

# A container that is started again finds what its last run left.
rm -rf "$state"
mkdir -p "$state/run" "$state/lib" "$state/config"
install -m 600 /curve/curve.cert "$state/curve.cert"
cp /etc/flux-config/broker.toml "$state/config"
flux R encode --hosts="$hosts" --local >"$state/R"
broker=(flux broker --config-path="$state/config" -Srundir="$state/run" -Sstatedir="$state/lib"
    -Stbon.topo=kary:256 -Slog-stderr-mode=local)

if [ "$HOSTNAME" != "$lead" ]; then
    # A broker exits with 0 only when the lead has ended the instance.
    until "${broker[@]}" & wait $!; do sleep 15 & wait $!; done
elif [ $# -eq 0 ]; then
    exec "${broker[@]}" sleep infinity
else
    # shellcheck disable=SC2086
    exec "${broker[@]}" flux run $size "$@"
fi
