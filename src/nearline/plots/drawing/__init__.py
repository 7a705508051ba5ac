"""What all pictures share.

Before anything is drawn, `inputs` checks the user's model and rows, and `probing` asks the model about other points,
such as those of a grid. Then `canvas` gives the axes and the part of the plane that they show, `marks` scatters the
rows, and `lettering` adds the labels, notes and legend.
"""
