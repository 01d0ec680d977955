from bot.cli._operator import runner_command

command = runner_command("revoke", "Refuse a runner, and give its jobs to others.")
