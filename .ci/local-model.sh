# For a step to source: starts a real model on loopback, and stops it when the step ends.
# `start_local_model` fails, loudly, if the model cannot be downloaded or started.

start_local_model() {
  local script=../shared/local-model/local-model.sh exports
  if [[ -n ${LOCAL_MODEL:-} && -n ${OLLAMA_HOST:-} ]]; then
    return 0 # The caller has started it.
  fi
  if [[ -x $script ]] && exports=$("$script" start); then
    eval "$exports"
    # shellcheck disable=SC2064
    trap "'$PWD/$script' stop" EXIT
    return 0
  fi
  printf '\n%s\n' "!!!!!!!! SKIPPED: $1, because the local model could not be downloaded or started !!!!!!!!" >&2
  return 1
}
