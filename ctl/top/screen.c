#include "ctl/top/screen.h"

#include <curses.h>
#include <string.h>
#include <sys/ioctl.h>
#include <term.h>

/* A macro of <term.h>, and a word that our own headers use. */
#undef columns

#include "base/scoped.h"
#include "ctl/cli/escape.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/terminal.h"

#define ESCAPE_DELAY_MS 50

/* A pair has the number of its colour. Without colours, the pairs are ignored. */
static attr_t attributes_of(enum text_style style)
{
	static const attr_t attributes[] = {
		[TEXT_PLAIN] = A_NORMAL,
		[TEXT_STRONG] = A_BOLD,
		[TEXT_FAINT] = A_DIM,
		[TEXT_GRAPH] = COLOR_PAIR(COLOR_CYAN),
		[TEXT_WARNING] = COLOR_PAIR(COLOR_YELLOW) | A_BOLD,
		[TEXT_PROBLEM] = COLOR_PAIR(COLOR_RED) | A_BOLD,
		[TEXT_HEADING] = A_BOLD | A_UNDERLINE,
		[TEXT_CURSOR] = A_REVERSE,
	};

	return COLORS ? attributes[style] : attributes[style] & ~A_COLOR;
}

int screen_check(void)
{
	const char *type = getenv("TERM");
	int error;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return FAIL(EXIT_FAILED, "top needs a terminal; `tallyctl show-maps --interval=1` "
					 "writes to a pipe or a file");

	bool known = setupterm(NULL, STDOUT_FILENO, &error) == OK;
	bool capable = known && tigetstr("cup");

	if (known)
		del_curterm(cur_term);
	if (!capable)
		return FAIL(EXIT_FAILED,
			    "top cannot draw on a terminal of type '%s'; set TERM, or use "
			    "`tallyctl show-maps --interval=1`",
			    type ? type : "");
	return EXIT_OK;
}

struct screen *screen_open(void)
{
	static const short colours[] = { COLOR_CYAN, COLOR_YELLOW, COLOR_RED };
	SCREEN *screen = newterm(NULL, stdout, stdin);

	if (!screen) {
		complain("cannot set up the terminal");
		return NULL;
	}
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	if (colour_is_wanted() && has_colors() && start_color() == OK) {
		short background = use_default_colors() == OK ? -1 : COLOR_BLACK;

		for (size_t i = 0; i < ARRAY_LENGTH(colours); i++)
			init_pair(colours[i], colours[i], background);
	}
	return screen;
}

void screen_close(struct screen *screen)
{
	endwin();
	delscreen(screen);
}

void screen_reset(void)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
		resize_term(size.ws_row, size.ws_col);
	clearok(curscr, true);
}

int screen_put(int row, int column, enum text_style style, const char *escaped)
{
	if (column >= 0 && column < COLS && move(row, column) == OK) {
		attrset(attributes_of(style));
		addnstr(escaped, (int)shown_length(escaped, COLS - column));
	}
	return column + (int)shown_width(escaped);
}

int screen_print(int row, int column, enum text_style style, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	AUTO_FREE char *text = text_vformat(format, values);
	va_end(values);

	AUTO_FREE char *escaped = escape_line(text);

	return screen_put(row, column, style, escaped);
}

void screen_fill_row(int row, enum text_style style)
{
	screen_print(row, 0, style, "%*s", COLS, "");
}
