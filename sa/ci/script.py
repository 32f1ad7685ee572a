"""The files of a bundle, and the script that runs them."""

import re

from sa.ci.launcher import CANNOT_REPLAY, OPTION_VARIABLES, REPLAY_PROBE
from sa.hotspot.layouts import feature_release
from sa.hotspot.vm import HotSpot

REPLAY_FILE, LINK_FILE, JAR_FILE = "replay.log", "link.txt", "classes.jar"
FLAGS_FILE, LEFT_OUT_FILE, SCRIPT_FILE = "flags.txt", "flags-left-out.txt", "run.sh"
# Both inputs again, if a replay that runs none of the application's code needs other ones.
SEALED_REPLAY_FILE, SEALED_LINK_FILE = "sealed-replay.log", "sealed-link.txt"


def run_script(vm: HotSpot, has_sealed_files: bool, needs_initializers: bool) -> str:
    release, version = feature_release(vm), re.sub(r"[^\w.+-]", "_", vm.version, flags=re.ASCII)
    links, replay = (
        (SEALED_LINK_FILE, SEALED_REPLAY_FILE) if has_sealed_files else (LINK_FILE, REPLAY_FILE)
    )
    caveat = "The result may differ without --run-initializers." if needs_initializers else ""
    return rf"""#!/bin/sh
# Replays one compilation with the java in JAVA_HOME, or else on the PATH. Arguments go to the JVM,
# such as -XX:+PrintInlining. With --run-initializers it runs the static initializers and bootstrap
# methods of the classes in {JAR_FILE}, with your rights.
set -ef
unset {" ".join(OPTION_VARIABLES)}
java=$(command -v "${{JAVA_HOME:+$JAVA_HOME/bin/}}java") || {{
    echo "There is no java here. Set JAVA_HOME to a JDK {release}." >&2
    exit 1
}}
case $java in /*) ;; *) java=$PWD/$java ;; esac
cd "$(dirname "$0")"

version=$("$java" -Xinternalversion | sed -n 's/.*(\([^()]*\)), built.*/\1/p')
release=${{version#1.}}
if [ "${{release%%[!0-9]*}}" != {release} ]; then
    echo "This bundle is from JDK {version}, and $java is JDK ${{version:-unknown}}," \
        "which would misread it. Set JAVA_HOME to a JDK {release}." >&2
    exit 1
fi
if ! "$java" {" ".join(REPLAY_PROBE)} >/dev/null 2>&1; then
    echo "$java {CANNOT_REPLAY}." >&2
    exit 1
fi

links={links} replay={replay} caveat='{caveat}'
for argument do
    shift
    if [ "$argument" = --run-initializers ]; then
        links={LINK_FILE} replay={REPLAY_FILE} caveat=
        argument=-XX:ReplaySuppressInitializers=0
    fi
    set -- "$@" "$argument"
done
[ -z "$caveat" ] || echo "$caveat" >&2
[ ! -s $links ] || echo "Linking method handles: the JVM may say 'expected hidden class'." >&2
IFS='
'
cat $links $replay | "$java" $(cat {FLAGS_FILE}) \
    -XX:+PrintCompilation "$@" -XX:ReplayDataFile=/dev/stdin -cp {JAR_FILE}
"""
