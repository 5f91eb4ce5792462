"""The page. Whatever a user or a module wrote goes into labels, table cells or escaped SVG, and never into markup."""
