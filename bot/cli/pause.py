from bot.cli._operator import queue_command

command = queue_command("pause", "Stop merging into a branch. Reviews and tests go on.")
