#error This is for another chip.
