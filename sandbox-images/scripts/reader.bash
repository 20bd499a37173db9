# Part of the side channel: tells from /proc whether the terminal's foreground job waits for input, and which
# background jobs would read it.

is_terminal() { [[ $1 -ef $terminal || $1 -ef /dev/tty ]]; }

# Sets $call and its first argument, $descriptor. Some kernels show these only to a process's ancestors.
system_call() {
  local argument rest
  read -r call argument rest <"$1/syscall" && [[ $argument == 0x* ]] && descriptor=$((argument))
}

# A read from a socket and a write to a full terminal sleep in the same place as a read from a terminal.
reads_terminal() {
  local call descriptor file found=1
  if system_call "$1"; then
    # read and readv, on x86-64 and on ARM.
    [[ $call =~ ^(0|19|63|65)$ ]] && is_terminal "$1/fd/$descriptor"
    return
  fi
  for file in "$1"/fd/*; do
    [[ -S $file ]] && return 1
    is_terminal "$file" && found=0
  done
  return $found
}

epolls_terminal() {
  local file label descriptor rest
  for file in "$1"/fdinfo/*; do
    while read -r label descriptor rest; do
      [[ $label == tfd: ]] && is_terminal "$1/fd/$descriptor" && return
    done <"$file"
  done
  return 1
}

# What select and poll watch is out of sight, but a line editor turns the terminal's own editing off.
polls_terminal() {
  local call descriptor
  if [[ $2 == *select* ]] && system_call "$1" && ((descriptor == 1)); then
    is_terminal "$1/fd/0"
  else
    { is_terminal "$1/fd/0" || is_terminal "$1/fd/1"; } && [[ $(stty -a <"$terminal") == *-icanon* ]]
  fi
}

# A build tool's client has a thread that passes the terminal on to its daemon, whether or not that wants it.
may_forward() {
  local file threads=("$1"/task/*)
  ((${#threads[@]} > 1)) || return
  for file in "$1"/fd/*; do [[ -S $file ]] && return; done
  return 1
}

# Prints nothing, or: `reads`, `forwards` or `polls`, a number that changes whenever the job does any work,
# and the name of the program that waits.
find_reader() {
  local stat file process thread place label count members=() work=0 how= waiter busy=
  IFS= read -r stat <"/proc/$1/stat" || return
  set -- ${stat##*) }
  local terminal=/proc/$2/fd/0 foreground=$6

  for file in /proc/[0-9]*/stat; do
    IFS= read -r stat <"$file" || continue
    set -- ${stat##*) }
    [[ $3 == "$foreground" ]] || continue
    process=${file%/stat}
    members+=("${process#/proc/}")
    ((work += ${12} + ${13} + ${14} + ${15}))
    while read -r label count; do [[ $label == ?char: ]] && ((work += count)); done <"$process/io"

    for thread in "$process"/task/*; do
      place=
      read -r place <"$thread/wchan"
      case $how:$place in
        reads:*) ;;
        *:wait_woken* | *:n_tty_read*) reads_terminal "$thread" && how=reads waiter=$process ;;
        *:*nanosleep*) busy=1 ;;
        :*ep_poll* | :*epoll*) epolls_terminal "$thread" && how=polls waiter=$process ;;
        :*select* | :*poll*) polls_terminal "$thread" "$place" && how=polls waiter=$process ;;
      esac
    done
  done

  [[ $how ]] || return
  # A server that takes shortcut keys is still a server.
  [[ $how == polls ]] && [[ $busy || $(listening_ports "${members[@]}") ]] && return
  [[ $how == reads ]] && may_forward "$waiter" && how=forwards
  IFS= read -r label <"$waiter/comm"
  printf '%s %s %s' $how $work "$label"
}

# A background job that watches the terminal, as a server with shortcut keys does, would try to read the next line
# that is typed, and be stopped for good. This stops it first, and prints its group for the shell to continue.
pause_readers() {
  local stat file process device terminal=/proc/$1/fd/0 _
  IFS= read -r stat <"/proc/$1/stat" || return
  set -- ${stat##*) }
  device=$5

  for file in /proc/[0-9]*/stat; do
    IFS= read -r stat <"$file" || continue
    process=${stat%% *}
    set -- ${stat##*) }
    [[ $5 == "$device" && $3 != "$6" && $1 != T ]] && epolls_terminal "/proc/$process" || continue
    kill -STOP "$process" && echo "$3"
    # Until it has stopped, it can still see the keys.
    for _ in {1..20000}; do
      IFS= read -r stat <"$file" && [[ ${stat##*) } != [TZ]* ]] || break
    done
  done
}

