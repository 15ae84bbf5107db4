# shellcheck shell=bash
# Completion for multiproc-exporter. Flags come from the program's own help, so they cannot drift.

_multiproc_exporter() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local commands="serve dump explain doctor compare compact check-config discover run reload top incidents"
  local command='' word words=''
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    # What follows is another program's command line.
    [[ $command != run || $word != -- ]] || return 0
    [[ -n $command || " $commands " != *" $word "* ]] || command=$word
  done
  case $previous in
    --view) words="ranks combined gateway" ;;
    --liveness) words="auto none" ;;
    --log.level) words="debug info warn error" ;;
    --log.format) words="logfmt json" ;;
    --profile) words="fastdeploy vllm sglang auto none" ;;
    --config.file | --discover.process | --web.config.file | --web.listen-address | --rank | --limit | --timeout) ;;
    *)
      if [[ $current == -* ]]; then
        words=$("$1" "${command:-serve}" --help | grep -oP '^  (-h,)?\K--[a-z.-]+')
      elif [[ -z $command ]]; then
        words=$commands
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _multiproc_exporter multiproc-exporter
