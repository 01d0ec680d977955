"""`dukou demo`: the real bot, store and runner, on the playground."""
