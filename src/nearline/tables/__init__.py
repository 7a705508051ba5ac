"""From a table as people save it to a scored model and its predictions."""
