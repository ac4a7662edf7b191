/* convert-image IN OUT png|bmp|jpg CHANNELS: saves an image in another form, for test_tutorial.sh.
 * With an alpha channel, white becomes transparent black, as drawing programs store it. */
#include <stb_image.h>
#include <stb_image_write.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    int width = 0, height = 0, channels = (int)strtol(argv[4], NULL, 10), written = 0;
    stbi_uc *pixels = stbi_load(argv[1], &width, &height, &(int){0}, channels);
    if (!pixels)
        return 1;
    for (int at = 0; channels % 2 == 0 && at < width * height * channels; at += channels)
        if (pixels[at] == 255)
            memset(pixels + at, 0, (size_t)channels);
    if (strcmp(argv[3], "png") == 0)
        written = stbi_write_png(argv[2], width, height, channels, pixels, 0);
    else if (strcmp(argv[3], "bmp") == 0)
        written = stbi_write_bmp(argv[2], width, height, channels, pixels);
    else
        written = stbi_write_jpg(argv[2], width, height, channels, pixels, 100);
    stbi_image_free(pixels);
    return !written;
}
