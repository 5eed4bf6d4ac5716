from memscan.commands.cli import main

main()
