/* A shared library with next to nothing in it: what loading any library costs. */
const int empty = 1;
