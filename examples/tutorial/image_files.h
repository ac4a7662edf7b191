/* From image files to tensors, by stb_image. Every function ends the program on a bad file. */
#ifndef TUTORIAL_IMAGE_FILES_H
#define TUTORIAL_IMAGE_FILES_H

#include "classifier.h"

enum { SIDE = 32 };

/* float32 [1, 3, SIDE, SIDE]: red, green and blue from 0 to 1, upright, and on white. */
ebb_tensor read_image(ebb_context *context, const char *path);

/* Reads a folder that has one folder of images for each class, and adds to the list "class". */
struct examples read_folder(ebb_context *context, ebb_dict *names, const char *path);

#endif
