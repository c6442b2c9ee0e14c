from unshortcut.cli.app import main

main()
