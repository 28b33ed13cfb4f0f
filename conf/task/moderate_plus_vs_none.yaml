# CT-0 against CT-2 to CT-4.
name: moderate_plus_vs_none
