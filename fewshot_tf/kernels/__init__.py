"""Our own convolutions for the CPU, in C++. No saved or exported model depends on them."""
