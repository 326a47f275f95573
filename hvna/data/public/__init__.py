"""Public studies that `hvna download` fetches from their authors."""
