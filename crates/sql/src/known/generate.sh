#!/bin/sh
# Rewrites the lists in this folder from a new PostgreSQL database. Arguments go to psql.
set -eu
cd "$(dirname "$0")"

while read -r list query; do
    names=$(psql "$@" -XAtc "$query")
    { echo "$names" | LC_ALL=C sort -u | tr '\n' ' '; echo; } | fold -s -w 100 | sed 's/ $//' >"$list.txt"
done <<'LISTS'
functions SELECT proname FROM pg_proc WHERE pronamespace = 11 AND proname = lower(proname) AND NOT (proargtypes::oid[] || prorettype) && '{internal,cstring}'::regtype[]::oid[] AND oid NOT IN (SELECT oprcode FROM pg_operator WHERE obj_description(oprcode, 'pg_proc') LIKE 'implementation of%')
operators SELECT oprname FROM pg_operator
relations SELECT relname FROM pg_class WHERE relnamespace = 11 AND relkind IN ('r', 'v')
settings SELECT lower(name) FROM pg_settings UNION VALUES ('role'), ('seed')
types SELECT typname FROM pg_type WHERE typnamespace = 11 AND typname !~ '^_' AND typrelid = 0
LISTS
