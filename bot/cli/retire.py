from bot.cli._operator import create_fingerprint_command

command = create_fingerprint_command("retire", "Stop waiting for an environment that no runner will offer again.")
