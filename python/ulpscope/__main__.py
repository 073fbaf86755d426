from _ulpscope_command import main

main()
