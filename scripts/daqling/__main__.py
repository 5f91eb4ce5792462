from daqling.cli import main

main()
