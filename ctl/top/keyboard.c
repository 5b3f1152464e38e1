#include "ctl/top/keyboard.h"

#include <curses.h>
#include <limits.h>
#include <string.h>

#define ESCAPE 0x1b
#define DELETE 0x7f
#define CONTROL(letter) ((letter)&0x1f)

const struct key_help key_helps[] = {
	{ "Up Down, k j", "Move; also PgUp, PgDn, Home (g) and End (G)" },
	{ "Enter, Right, l", "Open a key's owners, then an owner's CPUs" },
	{ "Esc, Left, h", "Go back; Esc ends a search first" },
	{ "/", "Search: show only the lines that contain a text" },
	{ "s", "Sort by rate, total or name" },
	{ "r", "Reverse the order" },
	{ "z", "Hide or show zeros" },
	{ "i", "Histogram of the last interval, or of all samples" },
	{ "p, Space", "Pause or go on" },
	{ "?", "This help; any key closes it" },
	{ "q", "Quit" },
	{ 0 },
};

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static void erase_character(char *text)
{
	size_t length = strlen(text);

	while (length && (text[--length] & 0xc0) == 0x80)
		continue;
	text[length] = '\0';
}

static void type(struct model *model, char *search, int key)
{
	size_t length = strlen(search);

	if (key == ESCAPE || key == CONTROL('u')) {
		*search = '\0';
	} else if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
		erase_character(search);
	} else if (key >= ' ' && key <= UCHAR_MAX && length + 1 < SEARCH_SIZE) {
		search[length] = (char)key;
		search[length + 1] = '\0';
	}
	model->typing = key != ESCAPE && !is_enter(key);
}

/* How many lines @key moves the cursor. */
static long distance_of(int key, int page, bool typing)
{
	switch (typing && key <= UCHAR_MAX ? 0 : key) {
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_PPAGE:
		return -page;
	case KEY_NPAGE:
		return page;
	case KEY_HOME:
	case 'g':
		return -INT_MAX / 2;
	case KEY_END:
	case 'G':
		return INT_MAX / 2;
	default:
		return 0;
	}
}

static void command(struct model *model, char *search, int key)
{
	switch (is_enter(key) ? KEY_RIGHT : key) {
	case KEY_RIGHT:
	case 'l':
		model_descend(model);
		break;
	case ESCAPE:
	case KEY_LEFT:
	case 'h':
		if (key == ESCAPE && *search)
			*search = '\0';
		else
			model_ascend(model);
		break;
	case '/':
		model->typing = true;
		break;
	case 's':
		model->order = (model->order + 1) % ORDER_COUNT;
		break;
	case 'r':
		model->reversed = !model->reversed;
		break;
	case 'z':
		model->hides_zeros = !model->hides_zeros;
		break;
	case 'i':
		model->recent_histogram = !model->recent_histogram;
		break;
	case 'p':
	case ' ':
		model->paused = !model->paused;
		break;
	case '?':
		model->shows_help = true;
		break;
	default:
		break;
	}
}

bool keyboard_press(struct model *model, int key, int page)
{
	char *search = model->levels[model->depth].search;
	long distance = distance_of(key, page, model->typing);

	if (model->shows_help) {
		model->shows_help = false;
		return true;
	}
	if (distance) {
		model_move(model, distance);
		return true;
	}
	if (model->typing)
		type(model, search, key);
	else if (key == 'q')
		return false;
	else
		command(model, search, key);
	model_arrange(model);
	return true;
}
