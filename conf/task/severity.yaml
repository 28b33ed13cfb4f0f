# Four classes: CT-0, CT-1, CT-2, and CT-3 with CT-4.
name: severity
