-- Condition 1: a warehouse has taken what its districts have.
SELECT count(*) FROM warehouse
WHERE w_ytd IS DISTINCT FROM (SELECT sum(d_ytd) FROM district WHERE d_w_id = w_id);

-- Condition 2: a district's next order follows its last, which is also its last new order if it has any.
SELECT count(*) FROM district
WHERE d_next_o_id - 1 IS DISTINCT FROM (SELECT max(o_id) FROM orders WHERE o_w_id = d_w_id AND o_d_id = d_id)
   OR d_next_o_id - 1 <> (SELECT max(no_o_id) FROM new_order WHERE no_w_id = d_w_id AND no_d_id = d_id);

-- Condition 3: a district's new orders have no gaps.
SELECT count(*) FROM (
    SELECT no_w_id FROM new_order GROUP BY no_w_id, no_d_id HAVING max(no_o_id) - min(no_o_id) + 1 <> count(*)
) gaps;

-- Condition 4: a district has as many lines as its orders say.
SELECT count(*) FROM district
WHERE (SELECT sum(o_ol_cnt) FROM orders WHERE o_w_id = d_w_id AND o_d_id = d_id)
    IS DISTINCT FROM (SELECT count(*) FROM order_line WHERE ol_w_id = d_w_id AND ol_d_id = d_id);

-- Condition 5: an order is new exactly when it has no carrier.
SELECT count(*) FROM orders LEFT JOIN new_order ON no_w_id = o_w_id AND no_d_id = o_d_id AND no_o_id = o_id
WHERE (o_carrier_id IS NULL) = (no_o_id IS NULL);

-- Condition 6: an order has as many lines as it says.
SELECT count(*) FROM orders
WHERE o_ol_cnt <> (SELECT count(*) FROM order_line WHERE ol_w_id = o_w_id AND ol_d_id = o_d_id AND ol_o_id = o_id);

-- Condition 7: a line is delivered exactly when its order has a carrier.
SELECT count(*) FROM order_line LEFT JOIN orders ON o_w_id = ol_w_id AND o_d_id = ol_d_id AND o_id = ol_o_id
WHERE o_id IS NULL OR (ol_delivery_d IS NULL) <> (o_carrier_id IS NULL);

-- Condition 8: a warehouse has taken what its history says.
SELECT count(*) FROM warehouse
LEFT JOIN (SELECT h_w_id, sum(h_amount) paid FROM history GROUP BY h_w_id) h ON h_w_id = w_id
WHERE w_ytd IS DISTINCT FROM paid;

-- Condition 9: so has a district.
SELECT count(*) FROM district
LEFT JOIN (SELECT h_w_id, h_d_id, sum(h_amount) paid FROM history GROUP BY h_w_id, h_d_id) h
    ON h_w_id = d_w_id AND h_d_id = d_id
WHERE d_ytd IS DISTINCT FROM paid;

-- Conditions 10 and 12: a customer owes what was delivered, less what the history, and the customer's own total, say was paid.
SELECT count(*) FROM customer
LEFT JOIN (
    SELECT o_w_id, o_d_id, o_c_id, sum(ol_amount) delivered FROM orders, order_line
    WHERE ol_w_id = o_w_id AND ol_d_id = o_d_id AND ol_o_id = o_id AND ol_delivery_d IS NOT NULL
    GROUP BY o_w_id, o_d_id, o_c_id
) o ON o_w_id = c_w_id AND o_d_id = c_d_id AND o_c_id = c_id
LEFT JOIN (SELECT h_c_w_id, h_c_d_id, h_c_id, sum(h_amount) paid FROM history GROUP BY h_c_w_id, h_c_d_id, h_c_id) h
    ON h_c_w_id = c_w_id AND h_c_d_id = c_d_id AND h_c_id = c_id
WHERE c_balance IS DISTINCT FROM coalesce(delivered, 0) - paid
   OR c_balance + c_ytd_payment <> coalesce(delivered, 0);

-- Condition 11: a district's orders that are not new are those that were loaded so, and those delivered since.
SELECT count(*) FROM district
WHERE (SELECT count(*) FROM orders WHERE o_w_id = d_w_id AND o_d_id = d_id)
    - (SELECT count(*) FROM new_order WHERE no_w_id = d_w_id AND no_d_id = d_id)
    IS DISTINCT FROM :delivered + (SELECT sum(c_delivery_cnt) FROM customer WHERE c_w_id = d_w_id AND c_d_id = d_id);

-- Beyond the specification: the stock has given what was ordered since the load.
SELECT count(*)
FROM (SELECT sum(s_ytd) quantity, sum(s_order_cnt) line_count FROM stock) s,
     (SELECT coalesce(sum(ol_quantity), 0) quantity, count(*) line_count FROM order_line WHERE ol_o_id > :customers) l
WHERE s.quantity <> l.quantity OR s.line_count <> l.line_count;
