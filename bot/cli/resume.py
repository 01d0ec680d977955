from bot.cli._operator import queue_command

command = queue_command("resume", "Restart a stopped or paused merge queue.")
