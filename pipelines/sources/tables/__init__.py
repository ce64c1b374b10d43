"""Tables of pictures and labels, as spreadsheets, pandas, labelling tools and `predict` save them."""
