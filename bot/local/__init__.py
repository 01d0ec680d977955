"""`dukou test`: the bot's selection and the runner's executor, in a contributor's checkout."""
