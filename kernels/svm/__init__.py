"""Support vector machines: kernel functions, one SMO solver and one-against-one coding."""
