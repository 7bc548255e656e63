# shellcheck shell=bash

# Prints a page's code blocks of one language. usage: blocks_of PAGE LANGUAGE
blocks_of() { sed -n "/^\`\`\`$2\$/,/^\`\`\`\$/{/^\`\`\`/!p}" "$1"; }
