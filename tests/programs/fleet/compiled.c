/* A program with OPTIONS compiled in. */
const char *ravelin_options = OPTIONS;

int main(void) {
    return 0;
}
