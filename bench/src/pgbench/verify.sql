-- Reads every :stride-th account, shared out among the clients, and aborts on a wrong row.
\set aid 1 + (:step * :clients + :client_id) * :stride % (100000 * :scale)
\set step :step + 1
SELECT aid AS found, bid FROM pgbench_accounts WHERE aid = :aid \gset
\if :found != :aid or :bid != 1 + (:aid - 1) / 100000
\set wrong_row 1 / 0
\endif
