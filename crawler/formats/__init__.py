"""Text in, values out. Nothing here touches the network or the catalog."""
