"""The data of each page. It comes from the bot's own state, and costs no forge call."""
