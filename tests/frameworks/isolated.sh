#!/bin/sh
# Runs a command with an empty home folder and no variables but PATH, so that an example's agent
# finds no login, setting or key. evalkit then gives it an address on loopback and a dummy key.
home=$(mktemp -d) || exit
trap 'rm -rf "$home"' EXIT
env -i PATH="$PATH" HOME="$home" DO_NOT_TRACK=1 "$@"
