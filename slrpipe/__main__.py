from slrpipe.cli import main

main()
