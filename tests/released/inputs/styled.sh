#!/bin/sh
# A recogniser with a house style of its own.
echo "Um, I'm sure he won't."
