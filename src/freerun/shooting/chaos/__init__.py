"""What a chaotic record needs besides: a side of every fold, and a measure of its bias."""
