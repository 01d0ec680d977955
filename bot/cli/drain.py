from bot.cli._operator import runner_command

command = runner_command("drain", "Let a runner finish its running files, and give it no more.")
