from bot.cli._operator import runner_command

command = runner_command("admit", "Let a drained or revoked runner work again.")
