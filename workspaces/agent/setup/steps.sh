# Runs in the guest. It can run again after a failure, and never replaces a file of the user's.
set -eu
git_url=$1 branch=$2 secret=$3 dotfiles_url=$4
script=$(mktemp)
trap 'rm -f "$script"' EXIT
cat >"$script"
exec </dev/null
cd

if [ "$git_url$dotfiles_url" ] && ! command -v git >/dev/null; then
    echo "This image has no git." >&2
    exit 127
fi

origin_of() { echo "$1" | cut -d/ -f1-3; }

# clone URL FOLDER [OPTION...]. The token is read from its variable at each use, so it is in no file.
clone() {
    url=$1 folder=$2
    shift 2
    if git -C "$folder" rev-parse -q --verify HEAD >/dev/null 2>&1 && [ -e "$folder/.git" ]; then return; fi
    echo "==> Cloning $url"
    if [ "$secret" ] && [ "$(origin_of "$url")" = "$(origin_of "$git_url")" ]; then
        helper="!f() { echo username=x-access-token; echo \"password=\$$secret\"; }; f"
        set -- "$@" --config "credential.$(origin_of "$url").helper=$helper"
    fi
    GIT_TERMINAL_PROMPT=0 GIT_SSH_COMMAND=${GIT_SSH_COMMAND:-ssh -o BatchMode=yes -o StrictHostKeyChecking=accept-new} \
        git clone --quiet --recurse-submodules "$@" -- "$url" "$folder"
}

install_dotfiles() {
    for installer in install.sh install bootstrap.sh bootstrap script/bootstrap setup.sh setup script/setup; do
        if [ -f ".dotfiles/$installer" ]; then
            echo "==> Running ~/.dotfiles/$installer"
            (cd .dotfiles && chmod +x "$installer" && "./$installer")
            return
        fi
    done
    for file in .dotfiles/.[!.]*; do
        name=${file#.dotfiles/}
        case $name in .git | .github | .gitmodules | .gitignore | .gitattributes) continue ;; esac
        if [ ! -e "$file" ] || [ -L "$name" ]; then continue; fi
        if [ -e "$name" ]; then mv "$name" "$name.before-dotfiles"; fi
        ln -s "$file" "$name"
    done
}

if [ "$dotfiles_url" ]; then
    clone "$dotfiles_url" .dotfiles
    install_dotfiles
fi
if [ "$git_url" ]; then
    project=${git_url%/}
    project=${project##*[/:]}
    project=./${project%.git}
    clone "$git_url" "$project" ${branch:+--branch "$branch"}
    cd "$project"
fi
if [ -s "$script" ]; then
    echo "==> Running the set-up script"
    first_line=$(head -n 1 "$script")
    case $first_line in
        '#!'*) ${first_line#??} "$script" ;;
        *) "$(command -v bash || echo sh)" -e "$script" ;;
    esac
fi
