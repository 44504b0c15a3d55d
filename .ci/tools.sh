# shellcheck shell=bash
# The outside programs that `.ci/run` needs, on Debian or Ubuntu.
#
# PostgreSQL 18 is taken from the directory POSTGRES_18 names, from the system, or from conda-forge.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# PostgreSQL refuses to run as root.
unprivileged() {
  if [ "$(id -u)" = 0 ]; then (cd / && runuser -u nobody -- "$@"); else "$@"; fi
}

# Sets `debian_postgres` and `postgres_18` to directories of programs.
install_tools() {
  local packages=(postgresql librocksdb-dev sysbench)
  if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"
  fi
  debian_postgres=$(find /usr/lib/postgresql -name pgbench -printf '%h\n' | sort -V | head -n 1)

  postgres_18=${POSTGRES_18:-/usr/lib/postgresql/18/bin}
  if [ ! -x "$postgres_18/postgres" ]; then
    # Not under the checkout, which the unprivileged user may be unable to read.
    local prefix="/var/tmp/quietline-postgres-18-$(id -u)"
    postgres_18=$prefix/bin
    if [ ! -x "$postgres_18/postgres" ]; then
      command -v micromamba >/dev/null || {
        echo "PostgreSQL 18 is needed: install it or micromamba, or set POSTGRES_18" >&2
        exit 1
      }
      micromamba create -y -q -p "$prefix" -c conda-forge postgresql=18
    fi
  fi
}

# Starts PostgreSQL 18 on a socket of its own, and sets `postgres_url`.
start_postgres() {
  postgres_home=$(unprivileged mktemp -d)
  trap stop_postgres EXIT
  unprivileged "$postgres_18/initdb" -D "$postgres_home/data" -U postgres -A trust --no-sync \
    -E UTF8 --locale-provider=builtin --locale=C.UTF-8 >/dev/null
  unprivileged "$postgres_18/pg_ctl" -D "$postgres_home/data" -l "$postgres_home/log" -s -w start \
    -o "-c listen_addresses= -c unix_socket_directories=$postgres_home -c timezone=UTC -c fsync=off"
  postgres_url="postgres://postgres@${postgres_home//\//%2F}"
}

stop_postgres() {
  trap - EXIT
  unprivileged "$postgres_18/pg_ctl" -D "$postgres_home/data" -s -m immediate stop || true
  rm -rf "$postgres_home"
}
