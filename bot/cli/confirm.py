from bot.cli._operator import create_account_command

command = create_account_command("confirm", "Accept that a login now belongs to the account with this id.")
