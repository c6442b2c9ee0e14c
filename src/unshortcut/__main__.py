from unshortcut.commands.app import main

main()
