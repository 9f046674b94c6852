-- The head of a pull that Planwire has merged, or has tried to and given up.
ALTER TABLE pulls ADD COLUMN merge_tried_at_head TEXT;

UPDATE pulls SET merge_tried_at_head = head
WHERE EXISTS (SELECT 1 FROM messages WHERE message_key = pulls.id || ':merge:' || pulls.head || ':forge:1');
